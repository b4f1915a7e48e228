"""R's expressions computed from the data alone, learning once what they need from it."""
