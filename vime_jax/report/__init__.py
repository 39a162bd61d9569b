"""Statistics, figures and the page, from run folders alone."""
