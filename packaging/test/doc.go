// Package test tries the packages as an operator would, in a Debian that it boots
// with systemd-nspawn. It needs root and the build tag "packaging": run `make package-test`.
package test
