"""The reviewers' pages: rendered on the server, with nothing loaded from outside."""

from service.console import assets, case, overview, queue, rules, signing_in
from service.http.routing import Routes

routes = Routes(
    route
    for module in (assets, signing_in, queue, case, overview, rules)
    for route in module.routes
)
