"""The file formats that both the add-on and the backend handle themselves."""
