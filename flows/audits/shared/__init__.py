"""What several audits use. None of it is an audit."""
