"""What only a scorecard's fit needs: rounding, and its champion."""
