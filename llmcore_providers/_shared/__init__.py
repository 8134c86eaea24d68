"""What several providers' modules are made from: credentials, options and hosted tools."""
