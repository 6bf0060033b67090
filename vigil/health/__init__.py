"""Whether the service itself is working, for the doctor, the health report and Prometheus."""
