"""The reviewers' pages."""

from service.http.routing import Routes

routes = Routes()
