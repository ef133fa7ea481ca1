"""One module per command or command group. torch and aiokafka are imported inside functions, for a fast start-up."""
