"""The service's settings, from environment variables that start with IFAC_."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from ifac.core.errors import IfacError
from ifac_service.domain.deadlines import Deadlines


class Settings(BaseSettings):
    """Each field is read from `IFAC_` and its name in capitals, unless it is passed in."""

    model_config = SettingsConfigDict(env_prefix="IFAC_", env_ignore_empty=True, frozen=True)

    #: The model folder. A Bento serves its own unless this is set.
    model: Path | None = None
    database_url: str = "sqlite:///ifac.db"
    #: Set where there may be several replicas, each of which would get its own SQLite file.
    require_postgres: bool = False
    keys_file: Path = Path("ifac-keys.toml")
    #: `local` is `off` for this machine's own callers, on a database that has never had keys.
    auth: Literal["on", "off", "local"] = "on"
    #: With auth off, the host names besides localhost that may reach a loopback address.
    allowed_hosts: str = ""
    workers: int = Field(1, ge=1)
    #: How long an idle connection stays open. A load balancer in front must close it sooner.
    keep_alive_seconds: int = Field(75, ge=1)
    window_days: int = Field(7, ge=1, le=366)
    #: The share of automated decisions that join the review queue, for audit.
    audit_rate: float = Field(0.0, ge=0, le=1)
    #: Decisions older than this are purged. By default none are.
    retention_days: float | None = Field(None, ge=1, le=36_500)
    #: How long a possibly unfair case, and any other, may wait for its verdict.
    unfair_due_hours: float = Field(Deadlines.unfair_hours, gt=0, le=10_000)
    due_hours: float = Field(Deadlines.other_hours, gt=0, le=10_000)
    #: Hides the sensitive columns from the role `review`.
    hide_sensitive: bool = False
    #: Single sign-on is on if this is set.
    oidc_issuer: str = ""
    oidc_client_id: str = ""
    oidc_client_secret: str = Field("", repr=False)
    oidc_scopes: str = "openid email profile"
    #: The ID token's claim that holds a person's roles or groups, and the two values that count.
    oidc_role_claim: str = "roles"
    oidc_review_role: str = "ifac-review"
    oidc_admin_role: str = "ifac-admin"

    @property
    def deadlines(self) -> Deadlines:
        """When cases are due."""
        return Deadlines(self.unfair_due_hours, self.due_hours)


def read_settings(**overrides: Any) -> Settings:
    """The environment's settings, under any overrides that are not None."""
    try:
        return Settings(**{key: value for key, value in overrides.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        raise IfacError(f"IFAC_{str(first['loc'][0]).upper()}: {first['msg']}") from None
