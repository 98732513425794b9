"""The proposer, editor, checker and captioner of the `cpu` profile."""
