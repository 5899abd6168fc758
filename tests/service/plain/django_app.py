"""Django with no tracing, on SQLite or on the PostgreSQL in PGPORT."""

import os

from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.db import connection, models, transaction
from django.http import HttpResponse, StreamingHttpResponse
from django.urls import path

DATABASE = {"ENGINE": "django.db.backends.sqlite3", "NAME": "books.db"}
if "PGPORT" in os.environ:
    DATABASE = {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"}
settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], DATABASES={"default": DATABASE})
wsgi, asgi = get_wsgi_application(), get_asgi_application()


class Book(models.Model):
    class Meta:
        app_label = "shelf"


def ready(request):
    connection.cursor().execute("CREATE TABLE IF NOT EXISTS shelf_book (id integer)")
    return HttpResponse()


@transaction.atomic
def books(request):
    return HttpResponse([Book.objects.filter(id=n).count() for n in range(3)])  # books


def stream(request):
    return StreamingHttpResponse(str(Book.objects.count()) for _ in range(3))  # stream


urlpatterns = [path("", ready), path("books", books), path("stream", stream)]
