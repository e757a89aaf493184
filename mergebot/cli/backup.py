"""`mergebot backup` and `mergebot restore`"""

from pathlib import Path

import click

from mergebot.cli.errors import BadInput, reported


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Copy the embedded database to a new FILE. Safe while the bot runs."""
    from mergebot.settings import SettingsError, StoreSettings
    from mergebot.store import StoreError, backups

    with reported(SettingsError, StoreError):
        backups.back_up(backups.embedded_file(StoreSettings.from_environment().database), file)
    click.echo(f"Backed up to {file}")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(file: Path) -> None:
    """Replace the embedded database with a backup. The bot must be stopped."""
    from mergebot.engine.runtime import try_to_lock
    from mergebot.settings import SettingsError, StoreSettings
    from mergebot.store import StoreError, backups

    with reported(SettingsError, StoreError):
        settings = StoreSettings.from_environment()
        database = backups.embedded_file(settings.database)
        lock = try_to_lock(settings.data_dir)
        if lock is None:
            raise BadInput(f"a mergebot is using {settings.data_dir}. Stop the bot first.")
        with lock:
            kept = backups.restore(file, database)
    click.echo(f"Restored {file}." + (f" What it replaced is in {kept}" if kept else ""))
    click.echo("The bot will not know of what it did after that backup: a comment or a build may be repeated.")
