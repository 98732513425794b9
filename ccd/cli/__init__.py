"""The command line. Only the module of the command that runs is imported, so help is quick."""
