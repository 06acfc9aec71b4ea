"""Webhooks for flags, errors and flipped verdicts: `sender` follows the feed, `messages` words them, `delivery` posts."""
