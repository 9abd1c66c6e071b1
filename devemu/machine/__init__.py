"""What the protocol is written against: the shared block, its layout, and an actor's view of it."""
