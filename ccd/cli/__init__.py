"""The command line. Commands import the pipeline only when they run, so help is quick."""
