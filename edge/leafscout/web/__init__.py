"""What the set-up page and the farm page are both served with: who is let in, and how."""
