# A local stack: one Kafka node and a worker. See docs/deployment.md.
name: topicstream

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      # Clients reconnect to the advertised address, which differs for containers and the host, so each has a listener.
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # An auto-created topic would lack the compaction and message size settings that the worker applies.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      start_period: 1m

  worker:
    build: .
    restart: unless-stopped
    init: true
    stop_grace_period: 15s
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on:
      kafka:
        condition: service_healthy
    ports:
      - 127.0.0.1:${WORKER_PORT-8000}:8000
    environment:
      TOPICSTREAM_BOOTSTRAP_SERVERS: kafka:19092
      TOPICSTREAM_HTTP_HOST: 0.0.0.0 # All of the container's interfaces. `ports` publishes on the host's loopback only.
      TOPICSTREAM_HTTP_TOKEN: ${TOPICSTREAM_HTTP_TOKEN:-}
      TOPICSTREAM_MODEL: ${TOPICSTREAM_MODEL:-te-wiki-fast}
      TOPICSTREAM_PLAYGROUND_MODELS: ${TOPICSTREAM_PLAYGROUND_MODELS:-}
    volumes:
      - models:/models

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    restart: unless-stopped
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

volumes:
  kafka:
  models:
  prometheus:
