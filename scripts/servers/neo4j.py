"""Neo4j Community, from the jars that its makers publish on Maven Central."""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from servers.base import HOST, TOOLS, Server

VERSION = "5.26.30"
_JARS = TOOLS / f"neo4j-{VERSION}"
_PROJECT = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>neo4j-server</artifactId><version>1</version>
  <dependencies><dependency>
    <groupId>org.neo4j</groupId><artifactId>neo4j</artifactId><version>{VERSION}</version>
  </dependency></dependencies>
</project>"""
_JAVA = [
    *("java", "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
    *(
        f"--add-opens=java.base/{each}=ALL-UNNAMED"
        for each in ("java.nio", "java.io", "sun.nio.ch")
    ),
    *("-cp", f"{_JARS}/*"),
]


class Neo4j(Server):
    name = "neo4j"
    seconds_to_start = 180

    @classmethod
    def is_installed(cls) -> bool:
        return _JARS.is_dir() and shutil.which("java") is not None

    @classmethod
    def install(cls) -> None:
        if cls.is_installed():
            return
        if not (shutil.which("java") and shutil.which("mvn")):
            subprocess.run(["apt-get", "update", "-qq"], check=True)
            packages = ["default-jre-headless", "maven"]
            subprocess.run(["apt-get", "install", "-y", "-qq", *packages], check=True)
        if _JARS.is_dir():
            return
        TOOLS.mkdir(parents=True, exist_ok=True)
        # Moved into place at the end, so that half a download never counts as installed.
        with tempfile.TemporaryDirectory(dir=TOOLS) as draft:
            Path(draft, "pom.xml").write_text(_PROJECT)
            goal = ["dependency:copy-dependencies", "-DincludeScope=runtime"]
            subprocess.run(["mvn", "-q", "-B", *goal], cwd=draft, check=True)
            Path(draft, "target", "dependency").rename(_JARS)

    @property
    def uri(self) -> str:
        return f"bolt://{HOST}:{self.port}"

    def command(self) -> Sequence[str | Path]:
        options = {
            "server.default_listen_address": HOST,
            "server.bolt.enabled": "true",
            "server.bolt.listen_address": f"{HOST}:{self.port}",
            "server.bolt.advertised_address": f"{HOST}:{self.port}",
            "server.bolt.telemetry.enabled": "false",
            "server.http.enabled": "false",
            "server.https.enabled": "false",
            "server.memory.pagecache.size": "128m",
            "dbms.usage_report.enabled": "false",
            "dbms.security.auth_enabled": "true",
            # Or a test of a wrong password would lock the next test out.
            "dbms.security.auth_max_failed_attempts": "0",
            "db.tx_log.preallocate": "false",
        }
        conf = self.folder / "conf"
        conf.mkdir(exist_ok=True)
        (conf / "neo4j.conf").write_text("".join(f"{k}={v}\n" for k, v in options.items()))
        if not (self.folder / "data").exists():
            first_password = ["dbms", "set-initial-password", self.password]
            subprocess.run(
                [*_JAVA, "org.neo4j.cli.AdminTool", *first_password],
                env={"NEO4J_HOME": str(self.folder), "PATH": _java_folder()},
                stdout=subprocess.DEVNULL,
                check=True,
            )
        entry = "org.neo4j.server.CommunityEntryPoint"
        return [*_JAVA, entry, f"--home-dir={self.folder}", f"--config-dir={conf}"]

    def settings(self) -> dict[str, Any]:
        neo4j = {"uri": self.uri, "username": "neo4j", "password": self.password}
        return {"database": {"provider": "neo4j", "neo4j": neo4j}}

    def query(self, cypher: str, group: str = "", **values: object) -> list[list[Any]]:
        """Behind kgguard's back. One database holds every group."""
        from neo4j import GraphDatabase

        with (
            GraphDatabase.driver(self.uri, auth=("neo4j", self.password)) as driver,
            driver.session(notifications_min_severity="OFF") as session,
        ):
            return session.run(cypher, values).values()

    def answers(self) -> bool:
        from neo4j.exceptions import DriverError, Neo4jError

        try:
            return super().answers() and self.query("RETURN 1") == [[1]]
        except (DriverError, Neo4jError):
            return False

    def reset(self) -> None:
        """Delete every node. The indexes stay, since they are slow to make."""
        self.query("MATCH (n) CALL (n) { DETACH DELETE n } IN TRANSACTIONS OF 2000 ROWS")


def _java_folder() -> str:
    return str(Path(shutil.which("java") or "java").parent)
