"""What is known of each model family, whoever hosts it, as corrections to the catalog."""
