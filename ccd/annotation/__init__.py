"""Label Studio: its projects and task layouts, and the exchange of tasks and verdicts."""
