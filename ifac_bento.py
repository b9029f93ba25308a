"""Lets `bentoml serve` and `bentoml build` find the service in a checkout, or in a Bento of one.

BentoML imports from the top of either, and `ifac_service` lies one folder down.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).with_name("service")))

from ifac_service.bento.service import Ifac

__all__ = ["Ifac"]
