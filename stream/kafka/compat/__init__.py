"""Every use of private or undocumented API of Faust and aiokafka."""
