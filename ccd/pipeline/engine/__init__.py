"""Works out what is missing, has it done, and records the outcome."""
