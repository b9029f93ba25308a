"""Who is calling, and whether they may: keys, sessions, single sign-on, and what each may see."""
