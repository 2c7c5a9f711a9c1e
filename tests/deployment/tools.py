"""Programs that teams run beside the jobs, started on 127.0.0.1."""

import socket
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.additive.engines import postgres_connection
from tests.deployment.processes import running, wait_for
from tests.shared_data import ROOT, missing

PASSWORD = "c0rrect-h0rse"
# MLflow would otherwise report its use, fetch a list of models, and start workers for its background jobs.
MLFLOW_OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


def tool_python(name):
    python = ROOT / f".venv-{name}" / "bin" / "python"
    if not python.exists():
        missing(f"there is no .venv-{name}; scripts/test --all makes it")
    return python


def postgres_driver():
    jar = Path("/usr/share/java/postgresql.jar")
    if not jar.exists():
        missing("PostgreSQL's JDBC driver is not installed; Debian has it in libpostgresql-jdbc-java")
    return jar


@dataclass
class Database:
    """`url` admits only the user `scoring`, with PASSWORD. `admin` is a connection of the server's owner."""

    url: str
    admin: object
    log: Path

    def rows(self, sql):
        return self.admin.execute(sql).fetchall()

    def run_as_scoring(self, sql):
        self.admin.execute(f"SET ROLE scoring; {sql}; RESET ROLE")


@contextmanager
def postgres_database():
    with postgres_connection() as admin:
        admin.autocommit = True
        admin.execute(f"CREATE ROLE scoring LOGIN PASSWORD '{PASSWORD}'")
        admin.execute("ALTER ROLE scoring SET log_statement = 'all'")
        admin.execute("GRANT CREATE ON SCHEMA public TO scoring")
        data = Path(admin.execute("SHOW data_directory").fetchone()[0])
        (data / "pg_hba.conf").write_text("host all scoring 127.0.0.1/32 scram-sha-256\n")
        admin.execute("SELECT pg_reload_conf()")
        yield Database(f"jdbc:postgresql://127.0.0.1:{admin.info.port}/postgres", admin, data.parent / "log")


@contextmanager
def mlflow_server(python, folder):
    """Yields the host and port of a tracking server that keeps the artifacts itself."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [python, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1]
    command += ["--backend-store-uri", "sqlite:///mlflow.db", "--artifacts-destination", folder / "artifacts"]
    log = folder / "server.log"
    with log.open("w") as output, running(command, folder, output, **MLFLOW_OFFLINE) as server:

        def is_up():
            assert server.poll() is None, log.read_text()
            with suppress(OSError):
                return get(f"127.0.0.1:{port}", "health")

        wait_for(is_up, "MLflow's server")
        yield f"127.0.0.1:{port}"


def get(server, path):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{server}/{path}", timeout=60) as answer:
        return answer.read().decode()
