"""HDFS, YARN and an S3 server on 127.0.0.1: Hadoop's own minicluster, and SeaweedFS."""

import json
import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress

from py4j.java_gateway import GatewayParameters, JavaGateway

from tests.deployment.processes import SMALL_JVM, SPARK_HOME, running, wait_for
from tests.shared_data import ROOT, missing

_KEY, _SECRET = "made-up-key", "made-up-secret"
_MINICLUSTER = ["hadoop-client-minicluster", "mockito-core", "bcprov-jdk18on", "bcpkix-jdk18on"]
_MINICLUSTER += ["junit-jupiter-api", "junit-platform-commons", "opentest4j", "bcutil-jdk18on"]
_HADOOP = {
    "dfs.replication": 1,
    "dfs.namenode.http-address": "127.0.0.1:0",
    "yarn.resourcemanager.hostname": "127.0.0.1",
    "yarn.resourcemanager.bind-host": "127.0.0.1",
    "yarn.nodemanager.hostname": "127.0.0.1",
    "yarn.nodemanager.bind-host": "127.0.0.1",
    "yarn.nodemanager.vmem-check-enabled": "false",
    "yarn.nodemanager.pmem-check-enabled": "false",
    "yarn.nodemanager.disk-health-checker.enable": "false",
    "yarn.minicluster.yarn.nodemanager.resource.memory-mb": 8192,
    "yarn.scheduler.capacity.root.queues": "default",
    "yarn.scheduler.capacity.root.default.capacity": 100,
    "yarn.scheduler.capacity.maximum-am-resource-percent": 1,
}


def jars(*names):
    found = [ROOT / ".jars" / f"{name}.jar" for name in names]
    if not all(jar.exists() for jar in found):
        missing("the jars of tests/deployment/pom.xml are not in .jars; scripts/test --all fetches them")
    return [str(jar) for jar in found]


def _free_ports(count):
    with ExitStack() as probes:
        sockets = [probes.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def _listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True


@contextmanager
def minicluster(folder):
    """Yields HDFS's address. `folder` becomes a HADOOP_CONF_DIR for it and for YARN."""
    (port,) = _free_ports(1)
    classes = os.pathsep.join([*jars(*_MINICLUSTER), f"{SPARK_HOME}/jars/*"])
    options = [
        *SMALL_JVM.split(),
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        f"-Dtest.build.data={folder}",
    ]
    command = ["java", *options, "-cp", classes, "py4j.GatewayServer", port]
    with (folder / "log").open("w") as log, running(command, folder, log, JAVA_HOME=_java_home()):
        wait_for(lambda: _listens(port), "the minicluster's JVM")
        gateway = JavaGateway(gateway_parameters=GatewayParameters(port=port))
        hadoop = gateway.jvm.org.apache.hadoop
        conf = hadoop.yarn.conf.YarnConfiguration()
        for key, value in _HADOOP.items():
            conf.set(key, str(value))
        hdfs = hadoop.hdfs.MiniDFSCluster.Builder(conf).numDataNodes(1).build()
        hdfs.waitActive()
        yarn = hadoop.yarn.server.MiniYARNCluster("yarn", 1, 1, 1)
        yarn.init(conf)
        yarn.start()
        assert yarn.waitForNodeManagersToConnect(60_000)
        site = gateway.jvm.java.io.FileOutputStream(str(folder / "core-site.xml"))
        # The minicluster's own way to find racks is a test class, which Spark does not have.
        yarn.getConfig().set(
            "net.topology.node.switch.mapping.impl", "org.apache.hadoop.net.ScriptBasedMapping"
        )
        yarn.getConfig().writeXml(site)
        site.close()
        (folder / "yarn-site.xml").write_bytes((folder / "core-site.xml").read_bytes())
        try:
            yield f"hdfs://127.0.0.1:{hdfs.getNameNodePort()}"
        finally:
            yarn.stop()  # which ends its containers
            gateway.close()


def _java_home():
    settings = subprocess.run(
        ["java", "-XshowSettings:properties", "-version"], capture_output=True, text=True
    )
    return os.environ.get("JAVA_HOME") or settings.stderr.split("java.home = ")[1].splitlines()[0]


@contextmanager
def s3_server(folder):
    """Yields Spark's settings for it. Of its buckets, `fair` has conditional writes, and `plain` does not."""
    if not (weed := ROOT / ".servers" / "bin" / "weed").exists():
        missing("SeaweedFS is not in .servers; scripts/test --all installs it")
    ports = _free_ports(8)
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    user = {"name": "test", "credentials": [{"accessKey": _KEY, "secretKey": _SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    command = [weed, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    command += ["-s3.config=s3.json", "-s3.port.iceberg=0", "-master.telemetry=false"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=32", *map("-{}={}".format, names, ports)]
    with (folder / "log").open("w") as log, running(command, folder, log):
        wait_for(lambda: _listens(ports[6]), "SeaweedFS")
        shell = [weed, "shell", f"-master=127.0.0.1:{ports[0]}.{ports[1]}"]
        buckets = b"s3.bucket.create -name fair\ns3.bucket.create -name plain\n"
        subprocess.run(shell, input=buckets, check=True, timeout=120, cwd=folder)
        s3a = {
            "endpoint": f"http://127.0.0.1:{ports[6]}",
            "endpoint.region": "us-east-1",
            "path.style.access": "true",
            "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
            "bucket.plain.create.conditional.enabled": "false",
            "access.key": _KEY,
            "secret.key": _SECRET,
        }
        classes = os.pathsep.join(jars("hadoop-aws", "bundle", "analyticsaccelerator-s3"))
        yield {f"spark.hadoop.fs.s3a.{key}": value for key, value in s3a.items()} | {
            "spark.driver.extraClassPath": classes
        }
