"""devices and completion."""

from argparse import Namespace

import shtab

from tosa_deploy.cli.output import Output
from tosa_deploy.cli.parser import build_parser
from tosa_deploy.device.registry import BUILT_IN
from tosa_deploy.link.line import list_ports
from tosa_deploy.report.document import Document, Json, Note, Table


def devices(options: Namespace) -> int:
    groups = {
        "built_in": list(BUILT_IN.items()),
        "ports": [(port.name, port.description) for port in list_ports()],
    }
    data: Json = {
        key: [{"name": name, "description": text} for name, text in rows] for key, rows in groups.items()
    }
    ports = (
        Table(("serial port", ""), groups["ports"]) if groups["ports"] else Note("No serial port was found.")
    )
    Output(options).show(
        Document("Devices", [Table(("built-in device", ""), groups["built_in"]), ports], data)
    )
    return 0


def completion(options: Namespace) -> int:
    print(shtab.complete(build_parser(), options.shell))
    return 0
