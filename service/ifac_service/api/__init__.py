"""The REST API: thin routes, and what every request passes on its way to one."""
