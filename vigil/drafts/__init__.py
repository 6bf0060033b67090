"""Plans that are written in the portal or through the API, from the first answer to their submission."""
