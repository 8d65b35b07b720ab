from django.conf import settings
from django.contrib import admin
from django.contrib.staticfiles import views
from django.urls import include, path
from django.views.static import serve

urlpatterns = [
    path("admin/", admin.site.urls),
    path("static/<path:path>", views.serve, {"insecure": True}),
    path("media/<path:path>", lambda request, path: serve(request, path, settings.MEDIA_ROOT)),
    path("", include("helpdesk.urls")),
]
