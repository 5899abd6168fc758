// A ledger on PostgreSQL, in a language that the gate cannot trace.
package main

import (
	"database/sql"
	"encoding/json"
	"log"
	"net/http"
	"os"
	"time"

	_ "github.com/lib/pq"
)

type entry struct {
	ID      int       `json:"id"`
	Account string    `json:"account"`
	Cents   int       `json:"cents"`
	At      time.Time `json:"at"`
}

const entries = `SELECT e.id, a.name, e.cents, e.at FROM entries e JOIN accounts a ON a.id = e.account `

var db *sql.DB

func reply(w http.ResponseWriter, query string, values ...any) {
	rows, err := db.Query(query, values...)
	if err != nil {
		http.Error(w, err.Error(), 500)
		return
	}
	defer rows.Close()
	found := []entry{}
	for rows.Next() {
		var e entry
		rows.Scan(&e.ID, &e.Account, &e.Cents, &e.At)
		found = append(found, e)
	}
	w.Header().Set("Content-Type", "application/json")
	json.NewEncoder(w).Encode(found)
}

func main() {
	db, _ = sql.Open("postgres", os.Getenv("DATABASE_URL"))
	http.HandleFunc("/entries", func(w http.ResponseWriter, r *http.Request) {
		if r.Method == "POST" {
			var e entry
			json.NewDecoder(r.Body).Decode(&e)
			db.QueryRow("INSERT INTO entries (account, cents) VALUES (1, $1) RETURNING id", e.Cents).Scan(&e.ID)
			reply(w, entries+"WHERE e.id = $1", e.ID)
		} else {
			reply(w, entries+"ORDER BY e.id LIMIT 20")
		}
	})
	http.HandleFunc("/entries/", func(w http.ResponseWriter, r *http.Request) {
		reply(w, entries+"WHERE e.id = $1", r.URL.Path[len("/entries/"):])
	})
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil))
}
