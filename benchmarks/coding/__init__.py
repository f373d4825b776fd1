"""The coders and dictionary learning, beside SPAMS and other libraries."""
