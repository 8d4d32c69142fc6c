"""The two tiers with a guest. Tests that boot a virtual machine run by `make test-microvm`."""

import pytest

from . import BUILD

GUEST = BUILD / "guest"  # which that target sets up
HAS_KVM = (GUEST / "boots-on-kvm").exists()
CONFIG = {"microvm": {"guest": GUEST, "allow_emulation": True}}
GUEST_TIERS = ["gvisor", pytest.param("microvm", marks=pytest.mark.microvm)]
GUEST_HOSTILITY = {"gvisor": "hostile", "microvm": "arbitrary"}
