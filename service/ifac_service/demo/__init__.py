"""`ifac demo`: UCI Adult, a spec for it, and some history."""
