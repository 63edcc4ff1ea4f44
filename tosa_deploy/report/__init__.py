"""Renders results as text, JSON, JUnit, SARIF and HTML, by way of a Document."""

import json

from tosa_deploy.report.document import Document
from tosa_deploy.report.junit import render_junit
from tosa_deploy.report.page import render_html
from tosa_deploy.report.terminal import render_text


def render(document: Document, format_name: str, color: bool = False) -> str:
    match format_name:
        case "json" | "sarif":
            return json.dumps(document.data if format_name == "json" else document.sarif, indent=2) + "\n"
        case "junit":
            return render_junit(document)
        case "html":
            return render_html(document)
    return render_text(document, color)
