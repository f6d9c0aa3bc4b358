"""Which columns a fit has, and how categorical ones become dummies."""
