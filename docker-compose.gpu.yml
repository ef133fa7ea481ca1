# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
services:
  worker:
    environment:
      TOPICSTREAM_DEVICE: cuda # With auto, a missing GPU would cause a fallback to the CPU instead of an error.
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
