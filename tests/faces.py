"""A contract for import-linter: a package is used through its face."""

from importlinter import Contract, ContractCheck, output


def may_import(importer, imported):
    """A private module is for the package that holds it, and for nobody else."""
    names = imported.split(".")
    private = [depth for depth, name in enumerate(names) if name.startswith("_")]
    holder = names[: max(private, default=0)]
    return importer.split(".")[: len(holder)] == holder


class Faces(Contract):
    def check(self, graph, verbose):
        broken = sorted(
            f"{importer} -> {imported}"
            for importer in graph.modules
            for imported in graph.find_modules_directly_imported_by(importer)
            if imported.startswith("gamelobby.") and not may_import(importer, imported)
        )
        return ContractCheck(kept=not broken, metadata={"broken": broken})

    def render_broken_contract(self, check):
        for line in check.metadata["broken"]:
            output.print_error(line)
