"""Converts Kafka client errors to messages that name the likely cause and the setting to check."""

import ssl

from aiokafka import errors

from topicstream.stream.kafka.compat.connection_probe import probe_first_server
from topicstream.stream.kafka.settings import KafkaSettings

PROBE_TIMEOUT_MS = 3_000

_CONNECTION_ERRORS = (errors.KafkaConnectionError, errors.KafkaTimeoutError, errors.NodeNotReadyError, TimeoutError)


async def diagnose_error(error: Exception, settings: KafkaSettings) -> str:
    """Return the message for `error`. It never includes a password."""
    if isinstance(error, errors.TopicAuthorizationFailedError):
        # Depending on the client, each argument is a topic name or a set of topic names.
        topics = [str(name) for arg in error.args for name in (sorted(arg) if isinstance(arg, set) else [arg])]
        principal = f" (TOPICSTREAM_SASL_USERNAME={settings.sasl_username})" if settings.sasl_username else ""
        return f"Authorization failed for topic {', '.join(topics)}{principal}. Check the topic's ACLs."
    servers = settings.bootstrap_servers
    if not isinstance(error, _CONNECTION_ERRORS):
        return f"Kafka at {servers} rejected the request: {error}"
    if cause := await _diagnose_connection(settings):
        return f"Cannot connect to Kafka at {servers} over {settings.protocol}: {cause}"
    return f"Kafka at {servers} accepts connections, but a request timed out. Check the brokers' advertised.listeners."


async def _diagnose_connection(settings: KafkaSettings) -> str | None:
    """Open a new connection, and return the cause of its failure, or None if it succeeds."""
    client_options = settings.build_client_options()
    try:
        await probe_first_server(client_options, PROBE_TIMEOUT_MS)
    except ssl.SSLCertVerificationError as error:
        return f"certificate verification failed ({error.verify_message.rstrip('.')}). Check TOPICSTREAM_SSL_CA_FILE."
    except errors.SaslAuthenticationFailed:
        return "SASL authentication failed. Check TOPICSTREAM_SASL_USERNAME, _PASSWORD and _MECHANISM."
    except (errors.UnsupportedSaslMechanismError, errors.IllegalSaslStateError):
        return f"the listener does not support SASL {settings.sasl_mechanism}. Check TOPICSTREAM_SASL_MECHANISM."
    except TimeoutError:
        return (
            f"the connection timed out after {PROBE_TIMEOUT_MS / 1000:g} s. "
            "Check that the broker is running, and TOPICSTREAM_BOOTSTRAP_SERVERS."
        )
    except (errors.KafkaError, ssl.SSLError, ConnectionResetError):
        return (
            "the broker closed the connection. The listener may require a different TOPICSTREAM_SECURITY_PROTOCOL, "
            "or a client certificate (TOPICSTREAM_SSL_CERT_FILE)."
        )
    except ConnectionRefusedError:
        return "connection refused. Start Kafka, or set TOPICSTREAM_BOOTSTRAP_SERVERS."
    except OSError as error:
        return f"{error.strerror or error}. Check TOPICSTREAM_BOOTSTRAP_SERVERS."
    return None
