"""How far a simulator is from reality: by experiments on it, and from its misfit."""
