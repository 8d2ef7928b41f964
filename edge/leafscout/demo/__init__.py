"""What the demo adds to the real service: a broker, a subscriber, and drawn stations for the farm page."""
