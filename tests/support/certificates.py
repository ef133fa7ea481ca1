"""Generates a temporary certificate authority (CA) and test certificates with the openssl command."""

import subprocess

KEY_PASSWORD = "key-test-password"
_CA_OPTIONS = ("-addext", "keyUsage=critical,keyCertSign")
_LEAF_OPTIONS = ("-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE")


class Certificates:
    """Paths of PEM files: `ca`, the `broker` and `client` certificates that it signed, and an unrelated `other_ca`.

    The broker's certificate is valid for 127.0.0.1 and not for localhost, so a connection to localhost shows whether
    a client verifies host names.
    """

    def __init__(self, output_directory):
        self._directory = output_directory
        self.ca, _ = self._issue_certificate("ca", *_CA_OPTIONS)
        self.other_ca, _ = self._issue_certificate("other-ca", *_CA_OPTIONS)
        self.client, self.client_key = self._issue_certificate("client", *_LEAF_OPTIONS)
        broker_certificate, broker_key = self._issue_certificate(
            "broker", *_LEAF_OPTIONS, "-addext", "subjectAltName=IP:127.0.0.1"
        )
        self.broker = self._directory / "broker-with-key.pem"
        self.broker.write_text(broker_key.read_text() + broker_certificate.read_text())
        self.encrypted_client_key = self._directory / "client-encrypted.key"
        self._run_openssl(
            *("pkcs8", "-topk8", "-in", self.client_key, "-out", self.encrypted_client_key),
            *("-passout", f"pass:{KEY_PASSWORD}"),
        )

    def _issue_certificate(self, common_name, *options):
        """Create a certificate for `common_name` with extra `openssl req` `options`. Return its path and its key's."""
        certificate_path, key_path = self._directory / f"{common_name}.pem", self._directory / f"{common_name}.key"
        self._run_openssl(
            *("req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"),
            *("-days", "2", "-subj", f"/CN={common_name}", "-keyout", key_path, "-out", certificate_path, *options),
        )
        return certificate_path, key_path

    def _run_openssl(self, *arguments):
        subprocess.run(["openssl", *arguments], cwd=self._directory, check=True, capture_output=True)
