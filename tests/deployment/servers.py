"""A standalone cluster and a Connect server on 127.0.0.1, from the classes in the pyspark package."""

import re
import shlex
from contextlib import ExitStack, contextmanager

from tests.deployment.processes import SMALL_JVM, SPARK_HOME, running, wait_for

DRIVER_CONF = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.extraJavaOptions": SMALL_JVM,
    "spark.executor.extraJavaOptions": SMALL_JVM,
    "spark.executor.memory": "512m",
    "spark.sql.shuffle.partitions": "2",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}
SUBMIT = [SPARK_HOME / "bin" / "spark-submit", *(f"--conf={k}={v}" for k, v in DRIVER_CONF.items())]

_LOG_SETTINGS = """\
rootLogger.level = info
rootLogger.appenderRef.console.ref = console
appender.console.type = Console
appender.console.name = console
"""


def submit_arguments(conf):
    words = (f"--conf={key}={value}" for key, value in (DRIVER_CONF | conf).items())
    return shlex.join(["--master=local[2]", *words, "pyspark-shell"])


@contextmanager
def _server(command, folder, ready, **settings):
    """Yields a function that waits for the `ready` pattern in the server's log, and gives its match."""
    folder.mkdir()
    (folder / "log4j2.properties").write_text(_LOG_SETTINGS)
    log = folder / "log"
    settings |= {"SPARK_HOME": SPARK_HOME, "SPARK_CONF_DIR": folder, "SPARK_LOCAL_DIRS": folder}
    with log.open("w") as output, running(command, folder, output, **settings) as process:

        def find():
            assert process.poll() is None, log.read_text()
            return re.search(ready, log.read_text())

        yield lambda: wait_for(find, f"'{ready}' in {log}")


def _daemon(role, folder, ready, *arguments):
    name = f"org.apache.spark.deploy.{role.lower()}.{role}"
    on_free_ports = ["--host", "127.0.0.1", "--port", 0, "--webui-port", 0]
    return _server(
        [SPARK_HOME / "bin" / "spark-class", name, *on_free_ports, *arguments],
        folder,
        ready,
        SPARK_DAEMON_JAVA_OPTS=f"{SMALL_JVM} -Dspark.master.rest.enabled=false",
        SPARK_SCALA_VERSION="2.13",
    )


@contextmanager
def standalone_cluster(folder):
    """Yields the address of a master with two workers of one core each."""
    with ExitStack() as servers:
        master = _daemon("Master", folder / "master", r"(?s)(spark://127\.0\.0\.1:\d+).*ALIVE")
        address = servers.enter_context(master)()[1]
        workers = []
        for home in (folder / "worker1", folder / "worker2"):
            options = ["--cores", 1, "--memory", "1g", "--work-dir", home / "work", address]
            workers.append(
                servers.enter_context(_daemon("Worker", home, "Successfully registered", *options))
            )
        for registered in workers:
            registered()
        yield address


@contextmanager
def connect_server(folder, executor_python):
    """Yields the address of a Spark Connect server."""
    command = [
        *(*SUBMIT, "--master=local[2]", "--driver-memory=2g"),
        *("--conf=spark.connect.grpc.binding.address=127.0.0.1", "--conf=spark.connect.grpc.binding.port=0"),
        *("--class=org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"),
    ]
    ready = r"Connect server started at: \S+:(\d+)\s"
    with _server(command, folder / "server", ready, PYSPARK_PYTHON=executor_python) as started:
        yield f"sc://127.0.0.1:{started()[1]}"
