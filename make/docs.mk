.PHONY: docs

docs: $(DEV_INSTALLED)
	$(BIN)/python -m make.settings_page
	$(BIN)/python -m make.python_page
	$(BIN)/python -m make.commands_page
	$(BIN)/python -m make.format_page
