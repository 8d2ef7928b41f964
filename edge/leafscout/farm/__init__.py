"""The other end of the broker: what `leafscout watch` and `leafscout farm` know and show."""
