"""Rules for reading and editing English captions."""
