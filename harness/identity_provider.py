"""An OpenID Connect provider: `oidc-provider-mock`, which takes this module's arguments."""

import runpy
from operator import attrgetter

from authlib.oauth2 import OAuth2Request

if __name__ == "__main__":
    # Version 0.3.4 reads these where Authlib had them before 1.10.
    for name in ("redirect_uri", "scope", "data"):
        if not hasattr(OAuth2Request, name):
            setattr(OAuth2Request, name, property(attrgetter(f"payload.{name}")))
    runpy.run_module("oidc_provider_mock", run_name="__main__")
