"""What every layer shares: errors, settings, pins, atomic files, kernel helpers, assets and HTTP."""
