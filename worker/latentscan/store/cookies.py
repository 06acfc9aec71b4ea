"""The secret that signs the pages' cookies. It is in Postgres so that every server has the same one."""

from sqlalchemy import Engine, text

from latentscan.store.database import autocommit


def cookie_secret(engine: Engine) -> str:
    with autocommit(engine) as connection:
        secret: str = connection.execute(text("SELECT secret FROM latentscan.cookie_secret")).scalar_one()
    return secret
