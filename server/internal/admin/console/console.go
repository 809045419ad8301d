// Package console serves the admin port's read-only page. The files in page/ go
// out as they are written, and their script draws what the JSON routes say.
package console

import (
	"embed"
	"net/http"
)

//go:embed page
var files embed.FS

// policy lets the page load only its own files. Trusted Types make the browser
// refuse any string as markup, so a name that a client chose can only be text.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; " +
	"trusted-types 'none'"

// Mount serves the page at / and its parts under /console/.
func Mount(mux *http.ServeMux) {
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { serve(w, r, "index.html") })
	mux.HandleFunc("GET /console/{file}", func(w http.ResponseWriter, r *http.Request) {
		serve(w, r, r.PathValue("file"))
	})
}

func serve(w http.ResponseWriter, r *http.Request, name string) {
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-cache") // an upgrade must not leave old and new modules mixed
	http.ServeFileFS(w, r, files, "page/"+name)
}
