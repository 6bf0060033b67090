"""What the chat audits share. None of it is an audit."""
