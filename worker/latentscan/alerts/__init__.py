"""Alerts by webhook: `sender` follows the change feed, `messages` words the alerts, and `delivery` posts them."""
